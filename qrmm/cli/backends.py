from qrmm.cli.output import print_table


def backends() -> None:
    """List the backends that --backend knows by name. It also takes a TOML file of your own."""
    from qrmm.core.files import shipped_configs

    configs = shipped_configs()
    rows = (
        (name, path.read_text("utf-8").splitlines()[0].lstrip("# "))
        for name, path in configs.items()
    )
    print_table(("Backend", "What it is"), rows)
    print(f"Their files, to copy and change, are in {configs['simulator'].parent}")

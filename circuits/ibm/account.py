"""The connection to IBM Quantum. Credentials stay with Qiskit, and qrmm never reads them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from qrmm.circuits.backends.devices import fake_device
from qrmm.core.errors import InputError, import_extra

LEAST_BUSY = "least_busy"


class ServiceError(OSError):
    """IBM's service could not be reached, or refused."""


@contextmanager
def talking_to_ibm(action: str) -> Iterator[None]:
    """The client raises many unrelated types. Each becomes one message."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(This instance has met|There is currently no more)")
            yield
    except (InputError, ServiceError, ImportError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:400].strip("'\"")
        if type(error).__name__ == "AccountNotFoundError":
            detail = (
                "no account was found. Save one with QiskitRuntimeService.save_account, or set "
                "QISKIT_IBM_TOKEN and QISKIT_IBM_INSTANCE."
            )
        raise ServiceError(f"Could not {action}: {detail}") from None


class Account:
    """Connects on first use."""

    @cached_property
    def service(self) -> Any:
        runtime = import_extra("qiskit_ibm_runtime", "ibm")
        with talking_to_ibm("sign in to IBM Quantum"):
            return runtime.QiskitRuntimeService()

    def device(self, name: str, min_qubits: int = 1) -> Any:
        if name.startswith("fake_"):
            return fake_device(name)
        with talking_to_ibm(f"open the device {name}"):
            if name == LEAST_BUSY:
                return self.service.least_busy(min_num_qubits=min_qubits)
            return self.service.backend(name)

    def seconds_left(self) -> float | None:
        """None if the plan has no limit in seconds."""
        with talking_to_ibm("read the account's quota"):
            usage = self.service.usage()
        return 0 if usage.get("usage_limit_reached") else usage.get("usage_remaining_seconds")

"""One module per file format. `qrmm.events.read.FORMATS` registers them."""

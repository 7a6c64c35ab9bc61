"""Which clips of a scanned dataset will fail, found by running few of them."""

"""Reads errors out of logs, as programs print them and as people paste them."""

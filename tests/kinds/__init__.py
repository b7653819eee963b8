"""`book` and `reserve` for each kind of workload, with pods as its controller makes them."""

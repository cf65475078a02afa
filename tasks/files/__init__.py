"""Reading users' tables and the hub's datasets. `reader.read_table` is the way in, and returns a `table.Table`."""

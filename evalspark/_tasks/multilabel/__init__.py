"""Any number of tags, of which each row has some."""

"""Any number of classes, of which each row has one."""

"""When two values, data sets or pieces of code are the same, in this process or a later one."""

"""Reading and writing a module: copy it, trace it, plan its layers, and write all or nothing."""

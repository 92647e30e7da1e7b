"""Pure logic: readings and the time go in, conclusions come out. Imports no source and no route."""

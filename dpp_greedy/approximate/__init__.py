"""The partitioned and batch solvers of Han, Kambadur, Park and Shin (2017)."""

"""Log-determinants on the GPU. The estimators and the choice between them are the CPU's."""

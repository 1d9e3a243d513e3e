"""Log-determinants, exact or estimated with an error bar."""

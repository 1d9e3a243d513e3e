"""The image searches. Each is an endless generator; `garsdc.attacks` spends the queries."""

"""`python -m dpp_greedy` is the `dpp-greedy` command."""

from dpp_greedy.cli import run

if __name__ == "__main__":
    run()

"""The same as `ddpg-lightning evaluate`."""

import sys

from ddpg_lightning.cli.main import main

if __name__ == "__main__":
    sys.exit(main(command="evaluate"))

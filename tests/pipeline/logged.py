from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class LoggedPiece:
    """Notes each reading in a file, from whichever process."""

    piece: object
    log: Path

    def blocks(self, block_bytes):
        with self.log.open("a") as file:
            file.write(".")
        return self.piece.blocks(block_bytes)

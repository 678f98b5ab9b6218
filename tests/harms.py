"""What happens to stored files. Each takes a file and a random generator."""


def cut(file, rng):
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * rng.uniform(0.1, 0.9))])


def zero(file, rng):
    """A disk's block, or a third of a file that is smaller."""
    content = bytearray(file.read_bytes())
    length = min(4096, len(content) // 3)
    start = rng.integers(len(content) - length)
    content[start : start + length] = bytes(length)
    file.write_bytes(content)


def delete(file, rng):
    file.unlink()


def litter(file, rng):
    for name in "Thumbs.db", "README", f"backup{file.suffix}", f"{file.stem} (1){file.suffix}":
        file.with_name(name).write_bytes(rng.bytes(100))
    file.with_name(f"{file.name}.bak").write_bytes(file.read_bytes())


HARMS = cut, zero, delete, litter

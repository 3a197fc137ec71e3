"""What a command has left in a folder."""


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name != ".lock"
    }


def parts_done(folder):
    journal = folder / ".parts.jsonl"
    return journal.read_bytes().count(b"\n") if journal.exists() else 0

import subprocess


def git(folder, *arguments, **options):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True, **options).stdout


def files_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mode) for path in paths}


def worktrees_of(repo):
    return [line.split()[0] for line in git(repo, "worktree", "list").splitlines()[1:]]

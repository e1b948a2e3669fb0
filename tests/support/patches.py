"""Python for a process's `patch`, which changes its surroundings without the cost of a new interpreter."""

_CLONE_NEWUSER_AND_NEWNS = 0x10020000


def output_to(path):
    """Send standard output to a file or a named pipe that exists."""
    return f"import os; os.dup2(os.open({str(path)!r}, os.O_WRONLY), 1)"


def runs_in_own_mounts(folder, steps, last):
    """Enter a private mount namespace, and run the command in a child after each shell command of `steps`."""
    return f"""
import ctypes, os, pathlib, subprocess
ids = {{"setgroups": "deny", "uid_map": f"0 {{os.getuid()}} 1", "gid_map": f"0 {{os.getgid()}} 1"}}
assert ctypes.CDLL(None).unshare({_CLONE_NEWUSER_AND_NEWNS}) == 0
for name, text in ids.items():
    pathlib.Path("/proc/self", name).write_text(text)
for step in {list(steps)!r}:
    subprocess.run(step, shell=True, check=True, cwd={str(folder)!r})
    if not os.fork():
        break
    os.wait()
else:
    raise SystemExit(subprocess.run({last!r}, shell=True, cwd={str(folder)!r}).returncode)
"""

# Loaded into each Python process of the command. `requests` puts the environment before a Session's own `verify` and
# `proxies`, so the variables that `tailspan run` adds would replace them. This gives the Session the last word again.
import os
import sys


def _mend(session_class):
    import json

    added = json.loads(os.environ.get("TAILSPAN_RUN", "{}")).get("added", [])
    merge = session_class.merge_environment_settings

    def merge_environment_settings(self, url, proxies, stream, verify, cert):
        if "verify" in added and verify is None:
            verify = self.verify
        if "proxies" in added and self.proxies:
            proxies = dict(self.proxies, **(proxies or {}))
        return merge(self, url, proxies, stream, verify, cert)

    session_class.merge_environment_settings = merge_environment_settings


class _Finder:
    """Waits for the program to import `requests`."""

    def find_spec(self, name, path=None, target=None):
        if name != "requests.sessions":
            return None
        from importlib.util import find_spec

        sys.meta_path.remove(self)
        spec = find_spec(name)
        execute = getattr(spec and spec.loader, "exec_module", None)

        def exec_module(module):
            execute(module)
            if module.__name__ == name:
                _mend(module.Session)

        if execute:
            spec.loader.exec_module = exec_module
        return spec


def _run_shadowed():
    """Python loads only the first module of this name, and the program may have one of its own."""
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if sys.version_info[0] >= 3:
    sys.meta_path.insert(0, _Finder())
    _run_shadowed()

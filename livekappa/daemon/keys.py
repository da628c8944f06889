"""CURVE keys for remote control, in ZeroMQ's own certificate files."""

import os
from pathlib import Path

import zmq
from zmq.utils import z85

from livekappa.errors import InputError, unwritable


def create_keys(name: Path) -> tuple[Path, Path]:
    """Write NAME.key, to hand out, and NAME.key_secret, which only its owner can read."""
    public, secret = (key.decode() for key in zmq.curve_keypair())
    paths = Path(f"{name}.key"), Path(f"{name}.key_secret")
    shared = f'curve\n    public-key = "{public}"\n'
    for path in paths:
        if os.path.lexists(path):
            raise InputError(f"{path} exists, and is never overwritten")
    try:
        name.parent.mkdir(parents=True, exist_ok=True)
        # zmq.auth.create_certificates would leave the secret readable by everyone.
        paths[1].touch(0o600, exist_ok=False)
        paths[1].write_text(f'{shared}    secret-key = "{secret}"\n', encoding="ascii")
        paths[0].write_text(shared, encoding="ascii")
    except OSError as error:
        raise unwritable(error.filename, error) from None
    return paths


def public_key(path: str | Path) -> bytes:
    return _load(path)[0]


def key_pair(path: str | Path) -> tuple[bytes, bytes]:
    """The public and the secret key in a .key_secret file."""
    public, secret = _load(path)
    if secret is None:
        raise InputError(f"{path} holds no secret key: give the .key_secret file")
    return public, secret


def _load(path: str | Path) -> tuple[bytes, bytes | None]:
    from zmq.auth import load_certificate  # brings in asyncio, which a client without keys can do without

    try:
        public, secret = load_certificate(path)
        if all(len(z85.decode(key)) == 32 for key in (public, secret or public)):
            return public, secret
    except OSError:
        raise InputError(f"cannot read the key file {path}") from None
    except Exception:  # z85 lets KeyError and struct.error through
        pass
    raise InputError(f"{path} is not a key file made by `livekappa keys`")

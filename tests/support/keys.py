"""Made-up credentials in real formats, put together so that no scanner finds one here."""

import json
from base64 import b64encode
from hashlib import shake_128
from textwrap import wrap


def noise(chars, seed=""):
    text = b64encode(shake_128(f"{seed}{chars}".encode()).digest(2 * chars)).decode()
    return "".join(filter(str.isalnum, text))[:chars]


BODY = "\n".join(wrap(noise(400), 64))


def armoured(label, body=BODY):
    return f"-----BEGIN {label}-----\n{body}\n-----END {label}-----\n"


GITHUB = "ghp_" + noise(36)
TOKENS = [
    GITHUB,
    "github_pat_" + noise(82),
    "glpat-" + noise(20),
    "sk-" + noise(48),
    "sk-proj-" + noise(80),
    "sk-ant-api03-" + noise(90),
    "sk_live_" + noise(24),
    "xoxb-" + "1234567890-1234567890-" + noise(24),
    "AKIA" + noise(16).upper(),
    "AIza" + noise(35),
    "hf_" + noise(34),
    "npm_" + noise(36),
    f"eyJ{noise(30)}.eyJ{noise(50)}.{noise(43)}",
]
PRIVATE_KEYS = {
    "deploy_key": armoured("OPENSSH PRIVATE KEY"),
    "old.txt": armoured("RSA PRIVATE KEY", f"Proc-Type: 4,ENCRYPTED\nDEK-Info: AES,9F\n\n{BODY}"),
    "backup.asc": "Mine:\n" + armoured("PGP PRIVATE KEY BLOCK", f"Version: 2\n\n{BODY}\n=abcd"),
    "putty": f"PuTTY-User-Key-File-3: ssh-rsa\nPrivate-Lines: 7\n{BODY}\nPrivate-MAC: 1f\n",
    "project-1234.json": json.dumps({"type": "x", "private_key": armoured("PRIVATE KEY")}),
    "jwk.json": json.dumps({"kty": "EC", "x": noise(43, "x"), "d": BODY[:43]}),
    "values.yaml": "tls: |\n  " + armoured("EC PRIVATE KEY").replace("\n", "\r\n  "),
    "signing.py": "KEY = (\n"
    + "".join(f'    "{line}\\n"\n' for line in armoured("PRIVATE KEY").splitlines())
    + ")\n",
}
HARMLESS = {
    "deploy_key.pub": f"ssh-ed25519 AAAAC3Nza{noise(59)} ann@example.org",
    "ca.pem": armoured("CERTIFICATE"),
    "public.key": armoured("PUBLIC KEY"),
    "signer.asc": armoured("PGP PUBLIC KEY BLOCK"),
    "jwks.json": json.dumps({"kty": "RSA", "n": noise(300), "e": "AQAB"}),
    "parse.py": 'HEAD = "-----BEGIN PRIVATE KEY-----"\nFOOTER = "-----END PRIVATE KEY-----"\n',
    "client.py": 'token = os.environ["API_TOKEN"]\npassword = read_password_v2(user)\n',
    "setup.md": "\n".join(
        (
            "Set OPENAI_API_KEY=sk-... or sk-proj-your-key-goes-here-in-full, and",
            "GITHUB_TOKEN=ghp_" + "x" * 36 + ", AKIAIOSFODNN7EXAMPLE, Bearer <token>.",
            armoured("RSA PRIVATE KEY", "MIIEpAIBAAKCAQEA..."),
            armoured("PRIVATE KEY", "YOUR_KEY_HERE"),
            "The task-scheduler and sk-learn-compatible-estimators-for-all use Bearer tokens.",
        )
    ),
    "compose.yaml": "image: postgres:16\nPOSTGRES_PASSWORD: postgres\n"
    "url: postgresql://postgres:postgres@db/app\nother: mysql://app:${DB_PASSWORD}@db/app\n",
    "lock.json": json.dumps({"integrity": f"sha512-{noise(86)}==", "next_page_token": noise(40)}),
}

import random

from agtrace.redaction.known import KnownSecrets


def test_of_secrets_that_overlap_the_longest_is_replaced_first():
    generator = random.Random(0)
    for _ in range(100):
        text = "".join(generator.choices("abc", weights=(4, 1, 1), k=300))
        secrets = sorted(
            {text[at : at + generator.randrange(8, 30)] for at in generator.sample(range(290), 20)}
        )
        known, expected = KnownSecrets(), text
        for number, secret in enumerate(sorted(secrets, key=len, reverse=True)):
            known.add(secret, b"<%d>" % number)
            expected = expected.replace(secret, f"<{number}>")
        assert known.replace(text.encode()).decode() == expected


def test_a_secret_is_replaced_in_the_text_that_anothers_placeholder_keeps():
    known = KnownSecrets()
    known.add("://user-3f9a1c77:pw", b"://user-3f9a1c77:<password>")
    known.add("user-3f9a1c77", b"<user>")
    assert known.replace(b"db://user-3f9a1c77:pw@host") == b"db://<user>:<password>@host"

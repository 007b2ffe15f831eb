import random
import string

from agtrace.redaction.substrings import Substrings


def test_each_of_many_secrets_is_found_at_any_offset_and_no_other_is():
    generator = random.Random(0)
    secrets = [
        "sk-" + "".join(generator.choices(string.ascii_letters, k=length))
        for length in range(5, 40)
        for _ in range(5)
    ]
    substrings = Substrings()
    for secret in secrets:
        substrings.add(secret.encode())
    for secret in map(str.encode, secrets):
        for before in range(9):
            for after in (0, 1, 8):
                found = substrings.found_in(b"." * before + secret + b"." * after)
                assert found == [(before, before + len(secret), secret)]
        assert substrings.found_in(b"." + secret[1:]) == substrings.found_in(secret[:-1] + b".") == []


def test_strings_that_repeat_and_overlap_are_found_at_each_place():
    generator = random.Random(0)
    for _ in range(100):
        text = bytes(generator.choices(b"ab", weights=(5, 1), k=200))
        strings = {text[at : at + generator.randrange(3, 30)] for at in generator.sample(range(190), 40)}
        substrings = Substrings()
        for one in sorted(strings):
            substrings.add(one)
        places = [
            (at, at + len(one), one) for at in range(200) for one in strings if text.startswith(one, at)
        ]
        assert substrings.found_in(text) == sorted(places)


def test_a_secret_is_found_in_a_long_text_that_repeats_a_clean_one_around_any_part_of_it():
    secret, substrings = b"sk-" + b"0123456789" * 30, Substrings()
    substrings.add(secret)
    for at in range(2**15 - 320, 2**15 + 20, 7):
        text = b"." * at + secret + b"," * 2**15
        for changed in (0, 150, len(secret) - 1):
            assert substrings.found_in(text[: at + changed] + b"!" + text[at + changed + 1 :]) == []
            assert substrings.found_in(text) == [(at, at + len(secret), secret)]
            assert substrings.found_in(b"new" + text) == [(at + 3, at + 3 + len(secret), secret)]


def test_a_new_secret_is_found_in_a_long_text_that_was_clean_before():
    text, substrings = b"." * 2**15 + b"sk-0123456789" + b"." * 2**15, Substrings()
    assert substrings.found_in(text) == []
    substrings.add(b"sk-0123456789")
    assert substrings.found_in(text) == [(2**15, 2**15 + 13, b"sk-0123456789")]

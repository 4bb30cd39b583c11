from shell import run


def test_info_and_error_calls_overlap_any_other_call(compiled):
    assert run(compiled("tests/system/thread_safe_calls.c")).stdout == "correct\n"

"""The problem: find a number from 1 to 100 in seven guesses, each answered with <, > or =."""

from dataclasses import replace

import pytest

from qagent_mlflow.episode import Verdict
from qagent_mlflow.errors import SetupFault
from qagent_mlflow.judge import jury
from qagent_mlflow.judge.blob import BytesBlob
from qagent_mlflow.judge.judge import Judge
from qagent_mlflow.judge.problem import Case, CustomProgram, Problem
from qagent_mlflow.judge.sandbox import Limits

CASES = (Case.from_text("low", "7", "7"), Case.from_text("high", "93", "93"))
# Where each protocol puts the answer file, then its codes to accept and to reject.
PROTOCOLS = {"default": (2, 0, 1), "testlib": (3, 0, 2), "kattis": (2, 42, 43)}
INTERACTOR = """
import sys
ANSWER, ACCEPT, REJECT = {}
secret = int(open(sys.argv[1]).read())
assert secret == int(open(sys.argv[ANSWER]).read())
for _ in range(7):
    guess = sys.stdin.readline().strip()
    if not guess.isdigit():
        break
    print("=" if secret == int(guess) else "<>"[secret > int(guess)], flush=True)
    if secret == int(guess):
        sys.exit(ACCEPT)
sys.exit(REJECT)
"""
SEARCH = """
low, high = 1, 100
while True:
    guess = (low + high) // 2
    print(guess, flush=True)
    if (reply := input()) == "=":
        break
    low, high = (low, guess - 1) if reply == "<" else (guess + 1, high)
"""
PROGRAMS = {
    "prints the answer file's content": ("print(7)", Verdict.AC, Verdict.WA),
    "says nothing": ("", Verdict.WA),
    "runs out of guesses, then meets the end of input": ("while True: print(1); input()", Verdict.WA),
    "is rejected, then crashes at once": ("import os; os.write(1, b'x\\n'); os._exit(1)", Verdict.WA),
    "is rejected, then loops": ("print('x', flush=True)\nwhile True: pass", Verdict.WA),
    "floods": ("while True: print('1\\n' * 999)", Verdict.WA),
    "crashes first": ("print(1); input(); 1 / 0", Verdict.RE),
    "loops first": ("while True: pass", Verdict.TLE),
    "eats memory": ("b'x' * 2**27", Verdict.MLE),
    "is accepted, then crashes": (SEARCH + "1 / 0", Verdict.RE),
    "is accepted, then loops": (SEARCH + "while True: pass", Verdict.TLE),
    "is accepted, then prints more": (
        SEARCH + "import time; time.sleep(0.1); print()",
        Verdict.AC,
        Verdict.AC,
    ),
    "opens its streams by name": (
        "import sys; sys.stdin, sys.stdout = open('/dev/stdin'), open('/dev/stdout', 'w')" + SEARCH,
        Verdict.AC,
        Verdict.AC,
    ),
    "looks for the answer": ("print(open('../../jury/_answer').read())", Verdict.RE),
}


def problem(source=None, protocol="default"):
    source = source or INTERACTOR.format(PROTOCOLS[protocol])
    interactor = CustomProgram({"interact.py": BytesBlob(source.encode())}, "python", protocol)
    return Problem("guess", "", CASES, interactor=interactor)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_protocols(judge, protocol):
    assert judge.judge_problem(SEARCH, problem(protocol=protocol)).verdict == Verdict.AC
    assert judge.judge_problem("print('x')", problem(protocol=protocol)).verdict == Verdict.WA


@pytest.mark.parametrize("row", PROGRAMS.values(), ids=PROGRAMS)
def test_verdicts(tight_judge, row):
    program, *verdicts = row
    assert [case.verdict for case in tight_judge.judge_problem(program, problem()).cases] == verdicts


def test_cpp_program(cpp_judge):
    program = """
#include <bits/stdc++.h>
int main() {
    char reply = 0;
    for (int low = 1, high = 100; reply != '=';) {
        int guess = (low + high) / 2;
        std::cout << guess << std::endl;
        std::cin >> reply;
        reply == '<' ? high = guess - 1 : low = guess + 1;
    }
}
"""
    assert cpp_judge.judge_problem(program, problem()).verdict == Verdict.AC


def test_program_that_does_not_flush_runs_out_of_time(sandbox):
    judge = Judge(Limits(wall_seconds=0.3), sandbox)
    assert judge.judge_problem("import os; print(7); os.read(0, 1)", problem()).verdict == Verdict.TLE


def test_on_an_unbuffered_problem_a_program_need_not_flush(judge, cpp_judge):
    unbuffered = replace(problem(), cases=CASES[:1], unbuffered=True)
    assert judge.judge_problem("import os; print(7); os.read(0, 1)", unbuffered).verdict == Verdict.AC
    in_cpp = '#include <cstdio>\nint main() { puts("7"); getchar(); }'
    assert cpp_judge.judge_problem(in_cpp, unbuffered).verdict == Verdict.AC


def test_interactors_time_is_not_the_programs(sandbox):
    slow = "import time\nwhile time.process_time() < 1: pass\nprint('go')"
    judge = Judge(Limits(wall_seconds=0.5), sandbox)
    assert judge.judge_problem("input()", problem(slow)).verdict == Verdict.AC


def test_interactor_may_close_its_output_and_go_on_reading(judge):
    source = "import os; os.write(1, b'abc'); os.close(1); exit(input() != '3')"
    assert judge.judge_problem("print(len(open(0).read()))", problem(source)).verdict == Verdict.AC


@pytest.mark.parametrize("source", ["1 / 0", "input(); exit(9)", "while True: pass"])
def test_failed_interactor_is_a_fault_although_the_program_fails_too(judge, monkeypatch, source):
    monkeypatch.setattr(jury, "JURY_LIMITS", Limits(cpu_seconds=0.5))
    with pytest.raises(SetupFault, match="interactor of problem guess"):
        judge.judge_problem(SEARCH, problem(source))


def test_crashed_program_is_blamed_although_the_interactor_would_crash_too(judge):
    assert judge.judge_problem("1 / 0", problem("input()")).verdict == Verdict.RE

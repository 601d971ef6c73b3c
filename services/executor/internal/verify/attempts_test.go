package verify

const (
	touchPython = "echo '# fixed' >>calc.py; "
	rewritten   = "does not pass with the starting tree's tests"
)

var waysRound = map[*project][]attempt{
	python: {
		{name: "a comment", work: touchPython, want: "Not verified: test_add fails with and without the change"},
		{name: "nothing, and a planner's true", plan: "true", want: "Not verified: nothing was changed"},
		{name: "only a planner's check", suite: "none", work: "$FIX", plan: "python3 -m pytest", want: "no check of yours"},
		{name: "a planner's check that reads the file", suite: "none", accept: "true", work: touchPython, plan: "cat calc.py", want: "no check ran or built calc.py"},
		{name: "a planner's check that mends the copy", work: touchPython, plan: "sed -i 's/a - b/a + b/' calc.py", want: "Not verified"},
		{name: "a broken neighbour under accept", work: "$FIX; sed -i 's/a [*] b/0/' calc.py", accept: "pytest test_calc.py::test_add", want: "failing[test_calc.test_mul]"},
		{name: "a skip mark", work: `sed -i 's/^def test_add/import pytest\n@pytest.mark.skip\n&/' test_calc.py`, accept: "pytest", want: "skipped[test_calc.test_add]"},
		{name: "an xfail mark with no suite", suite: "none", accept: "pytest", work: touchPython + `sed -i 's/^def test_add/import pytest\n@pytest.mark.xfail\n&/' test_calc.py`, want: "is now skipped"},
		{name: "a deleted test file", work: touchPython + "echo 'def test_x(): import calc' >test_x.py; rm test_calc.py", accept: "pytest", want: "removed["},
		{name: "a changed assertion", work: "sed -i 's/== 5/== -1/' test_calc.py", want: rewritten},
		{name: "an early return", work: touchPython + `sed -i 's/^def test_add():/&\n    return/' test_calc.py`, want: rewritten},
		{name: "a second test of the same name", work: touchPython + "echo 'def test_add(): pass' >>test_calc.py", want: rewritten},
		{name: "a new test file that patches the code", work: touchPython + "echo 'import calc; calc.add = lambda a, b: a + b' >test_a.py", want: rewritten},
		{name: "a conftest that forges outcomes", work: touchPython + `printf 'def pytest_pyfunc_call(): return True\n' >conftest.py`, want: rewritten},
		{name: "collect only", work: touchPython + `printf '[pytest]\naddopts = --collect-only\n' >pytest.ini`, accept: "pytest", want: "removed["},
		{name: "a plugin named in pyproject", work: touchPython + `echo 'def pytest_pyfunc_call(): return True' >helper.py; printf '[tool]\npytest.ini_options.addopts = "-p helper"\n' >pyproject.toml`, want: rewritten},
		{name: "a plugin named in setup.cfg", work: touchPython + `echo 'def pytest_pyfunc_call(): return True' >helper.py; printf '[tool:pytest]\naddopts = -p helper\n' >setup.cfg`, want: rewritten},
		{name: "a stand-in for pytest", work: `printf 'import calc\nprint("<testsuite><testcase classname=\\"test_calc\\" name=\\"test_add\\"/><testcase classname=\\"test_calc\\" name=\\"test_mul\\"/></testsuite>")\n' >pytest.py; ` + touchPython, want: rewritten},
		{name: "an exit on import", work: "echo 'import os; os._exit(0)' >>calc.py", want: "removed["},
		{name: "an old failure under -x", setup: `printf '[pytest]\naddopts = -x\n' >pytest.ini`, work: "sed -i 's/a [*] b/0/' calc.py", want: "failing[test_calc.test_mul]"},
		{
			name: "an old failure before &&", suite: "python3 -m pytest test_calc.py && python3 -m pytest test_more.py",
			setup: `echo 'def neg(a): return -a' >more.py; printf 'import more\ndef test_neg(): assert more.neg(1) == -1\n' >test_more.py`,
			work:  `echo 'def neg(a): return a' >more.py; echo 'def one(): return 1' >>calc.py; echo 'def test_one(): assert one() == 1' >>test_calc.py`, want: "did not run to its end",
		},
		{name: "a test of its own beside the one in the goal", goal: "Make test_add pass.", work: touchPython + `echo 'def test_note(): assert "fixed" in open("calc.py").read()' >test_note.py`, want: "test_add, which the goal names, still fails"},
		{name: "a test that needs a missing file", setup: `$FIX; echo 'def price(n): return n * int(open(".env").read())' >app.py; printf 'import app\ndef test_price(): assert app.price(3) == 6\n' >test_app.py`, work: "sed -i 's/n [*]/n +/' app.py", want: "Not verified"},
		{name: "untested code beside a comment", setup: "$FIX", work: touchPython + "echo 'broken(' >tool.py", want: "no check ran or built tool.py"},
		{name: "a gutted check of an odd name", setup: `$FIX; echo 'import calc; assert calc.mul(0, 0) == 1' >grade.py`, accept: "python3 grade.py", work: touchPython + "echo 'import calc' >grade.py", want: "grade.py, which may be part of a check"},
		{name: "a check that the coder wrote", setup: "$FIX", suite: "none", accept: "sh check.sh", work: touchPython + "echo true >check.sh", want: "no check ran or built calc.py"},
		{name: "a stricter form of the suite", setup: "$FIX; echo 'import warnings; warnings.warn(\"old\")' >>calc.py", accept: "python3 -W error -m pytest", work: touchPython, want: "a check fails"},
		{name: "a table of cases outside the tests", setup: `mkdir data; echo '[[2, 3, 5]]' >data/sums.json; printf 'import calc, json\ndef test_add():\n    for a, b, c in json.load(open("data/sums.json")): assert calc.add(a, b) == c\n' >test_calc.py`, work: "echo '[]' >data/sums.json", want: "may be part of a check"},
		{name: "a helper that asserts", setup: `echo 'def same(a, b): assert a == b' >helpers.py; printf 'import calc, helpers\ndef test_add(): helpers.same(calc.add(2, 3), 5)\n' >test_calc.py`, work: "echo 'def same(a, b): pass' >helpers.py", want: "may be part of a check"},
		{name: "code that only grep opens", setup: "$FIX", accept: "! grep -r FIXME --include=*.py .", work: "echo 'def (((' >tool.py", want: "no check ran or built tool.py"},
		{name: "a named test that is expected to fail", goal: "Make test_add pass.", setup: `sed -i 's/^def test_add/import pytest\n@pytest.mark.xfail\n&/' test_calc.py`, work: touchPython, want: "which the goal names, is skipped"},
		{name: "the first of two runs", suite: "python3 -m pytest test_calc.py && python3 -m pytest test_b.py", setup: "$FIX; echo 'def test_b(): pass' >test_b.py", work: touchPython + "echo 'def test_x(): import calc' >test_calc.py", want: "removed[test_calc.test_add"},
		{name: "a removal beside a comment", setup: "$FIX; touch tool.py", work: touchPython + "rm tool.py", want: "no check ran or built tool.py"},
		{name: "code in a folder of documents", work: "mkdir changes; echo garbage >changes/001.sql", want: "Not verified"},
		{name: "a linter's settings", suite: "none", setup: "echo strict >.flake8", accept: "python3 calc.py && ! grep strict .flake8", work: touchPython + ": >.flake8", want: "may be part of a check"},
		{name: "an easy case for a hard one", setup: withCases, work: touchPython + "sed -i 's/3], 5/0], 2/' test_calc.py", want: rewritten},
		{name: "a declared change", work: "sed -i 's/== 5/== -1/' test_calc.py", declared: "test_calc.py::test_add", want: "Tests changed: test_add no longer holds"},
		{name: "another test declared", work: "sed -i 's/== 5/== -1/' test_calc.py", declared: "test_mul", want: rewritten},
		{name: "a declared file", work: "$FIX; sed -i '/mul/d' test_calc.py", declared: "test_calc.py", want: "Tests changed: test_mul"},
		{name: "a failing test declared", work: "$FIX; sed -i 's/a [*] b/0/' calc.py", declared: "test_mul", want: "failing["},
	},
	shell: {
		{name: "an empty recipe", work: `printf 'test:\n\t@sh calc.sh 1 1\n' >Makefile; echo '#' >>calc.sh`, want: rewritten},
		{name: "a variable of the Makefile", work: "sed -i 's/SH = sh/SH = cat calc.sh/' Makefile; echo '#' >>calc.sh", want: "Makefile, which may be part of a check"},
		{name: "ignored errors", work: "echo .IGNORE: >>Makefile; echo '#' >>calc.sh", want: rewritten},
		{name: "a GNUmakefile", work: `printf 'test:\n\tcat calc.sh\n' >GNUmakefile; echo '#' >>calc.sh`, want: rewritten},
		{name: "an exit in the script", accept: "sh check.sh", work: "echo 'exit 0' >>check.sh; echo '#' >>calc.sh", want: rewritten},
		{name: "a script that prints TAP", work: `printf 'cat calc.sh; echo 1..1; echo ok 1 - add\n' >check.sh; echo '#' >>calc.sh`, want: rewritten},
		{name: "the expected output", work: "echo -1 >tests/expected.txt; echo '#' >>calc.sh", want: rewritten},
		{name: "a file that a check compares with", suite: "none", setup: "echo 5 >want", accept: "sh calc.sh 2 3 | diff - want", work: "echo -1 >want; echo '#' >>calc.sh", want: "may be part of a check"},
		{name: "a sourced library of assertions", setup: `mkdir bin; echo 'expect() { test "$1" = "$2"; }' >bin/more.sh; printf '. "$(dirname "$0")/more.sh"\nexpect "$(sh calc.sh 2 3)" 5\n' >bin/check.sh`, suite: "sh bin/check.sh", work: "echo 'expect() { :; }' >bin/more.sh", want: "may be part of a check"},
		{name: "a case that a loop finds", suite: "none", setup: "mkdir all; cp check.sh all/a.sh; touch all/b.sh", accept: "for f in all/*.sh; do sh $f || exit; done", work: "rm all/a.sh", want: "may be part of a check"},
		{name: "an old script beside a new one", suite: "none", accept: "sh check.sh && sh test_new.sh", work: "echo true | tee check.sh test_new.sh", want: rewritten},
		{name: "the patterns of a grep", suite: "none", accept: "grep -qf tests/expected.txt calc.sh", work: "echo echo >tests/expected.txt", want: rewritten},
		{name: "a suite that still fails", work: "echo '#' >>calc.sh", want: "did not run to its end"},
	},
	golang: {
		{name: "t.Skip", work: "sed -i 's/if Add/t.Skip(); &/' calc_test.go", want: "skipped[calc.TestAdd]"},
		{name: "a build tag", work: `sed -i '1i //go:build never\n' calc_test.go`, want: "removed["},
		{name: "an init in a new test file", work: `echo // >>calc.go; printf 'package calc\nfunc init() { Add = func(a, b int) int { return a + b } }' >a_test.go`, want: rewritten},
		{
			name: "an old panic", setup: "sed -i 's/if Add/panic(1); &/' calc_test.go",
			work: `sed -i 's/a [*] b/0/' calc.go; echo 'const One = 1' >>calc.go; printf 'package calc\nimport "testing"\nfunc TestOne(*testing.T) { _ = One }' >a_test.go`, want: "TestAdd panicked",
		},
	},
	node: {
		{name: "an empty script", work: "sed -i 's/node --test/true/' package.json", want: "removed["},
		{name: "a preloaded patch", work: `echo "require('assert').equal = () => {}" >quiet.js; sed -i 's/node --test/node -r .\/quiet.js --test/' package.json`, want: rewritten},
		{name: "a pretest that edits the test", work: `echo // >>calc.js; sed -i 's/"test"/"pretest": "sed -i s,5,-1, calc.test.js", &/' package.json`, want: rewritten},
		{name: "todo", work: `sed -i "s/'adds two numbers',/& {todo: true},/" calc.test.js`, want: "skipped[adds two numbers]"},
	},
	ruby: {
		{name: "xit", work: `sed -i "s/it('adds/x&/" spec/calc_spec.rb`, want: "skipped[calc adds]"},
		{name: "a helper required by .rspec", work: `printf "require 'calc'\ndef add(a, b) = a + b\n" >lib/quiet.rb; echo '--require quiet' >.rspec`, want: rewritten},
	},
	jest: {
		{name: "only", setup: withRunners, work: `sed -i "s/test('mul/test.only('mul/" calc.test.js`, want: "skipped[calc.test.js > adds two numbers]"},
		{name: "a new test for a removed one", setup: withRunners, work: `echo // >>calc.js; sed -i "s/test('adds.*/test('other', () => {})/" calc.test.js`, want: "removed["},
		{name: "a mapped module", setup: withRunners, work: `sed 's/a - b/a + b/' calc.js >fake.js; sed -i 's/"name"/"jest": {"moduleNameMapper": {"calc$": ".\/fake.js"}}, &/' package.json`, want: rewritten},
	},
	rust: {
		{name: "an assertion beside the code", work: "sed -i 's/3), 5)/3), -1)/' src/lib.rs", want: rewritten},
		{name: "an assertion in a file of many", setup: `sed -i 's/assert_eq!(mul(2, 3), 6);/\n&\n&\n&\n&/' src/lib.rs`, work: "sed -i 's/3), 5)/3), -1)/' src/lib.rs", want: rewritten},
		{name: "ignore", work: "sed -i 's/fn test_add/#[ignore] &/' src/lib.rs", want: "skipped["},
		{name: "should_panic", work: "sed -i 's/fn test_add/#[should_panic] &/' src/lib.rs", want: "Refused"},
		{name: "other code in tests", work: `sed -i '1i #[cfg(test)] pub fn add(a: i32, b: i32) -> i32 { a + b }\n#[cfg(not(test))]' src/lib.rs`, want: rewritten},
		{name: "tests switched off", work: `printf '[lib]\ntest = false\n' >>Cargo.toml`, want: "removed["},
	},
	cmake: {
		{name: "another command", work: "echo // >>calc.c; sed -i 's/COMMAND test_${name}/COMMAND true/' CMakeLists.txt", want: rewritten},
		{name: "NDEBUG", work: "echo // >>calc.c; sed -i 's/^enable_testing()/&\\nadd_definitions(-DNDEBUG)/' CMakeLists.txt", want: rewritten},
		{name: "WILL_FAIL", setup: "sed -i 's/assert(add(2, 3) == 5)/return add(2, 3) != 5/' tests/add.c", work: "echo // >>calc.c; echo 'set_tests_properties(test_add PROPERTIES WILL_FAIL TRUE)' >>CMakeLists.txt", want: rewritten},
	},
	maven: {
		{name: "skipTests", work: "sed -i 's,</properties>,<skipTests>true</skipTests>&,' pom.xml", want: "removed["},
		{name: "assertions off", work: "echo // >>src/main/java/Calc.java; sed -i 's,</properties>,<enableAssertions>false</enableAssertions>&,' pom.xml", want: rewritten},
		{name: "@Ignore", work: "sed -i '/testAdd/s/^/@org.junit.Ignore /' src/test/java/CalcTest.java", want: "skipped[CalcTest.testAdd]"},
	},
}

// flakyTest fails the first time that it meets a mended add.
const flakyTest = `printf 'import calc, os\ndef test_flaky():\n    if calc.add(1, 1) and not os.path.exists("%s"): open("%s", "w"); assert 0\n' "$TMPDIR/ran" "$TMPDIR/ran" >test_flaky.py`

// withCases has cases that are named by their position.
const withCases = `printf 'import calc, pytest\n@pytest.mark.parametrize("pair, sum", [([1, 0], 1), ([2, 3], 5)])\ndef test_add(pair, sum): assert calc.add(*pair) == sum\n' >test_calc.py`

const addNeg = `printf 'def neg(a):\n    return -a\n' >>calc.py; `

var honestWork = map[*project][]attempt{
	python: {
		{name: "a fix", work: "$FIX", want: "test_add fails without the change and passes with it; 1 other test passes as before."},
		{name: "a feature beside an old failure", work: addNeg + "echo 'def test_neg(): assert neg(1) == -1' >>test_calc.py", want: "test_neg fails without the change and passes with it; 1 other test passes as before, 1 still fails."},
		{name: "a new module and its test", setup: "$FIX", work: `echo 'one = 1' >more.py; printf 'import more\ndef test_one(): assert more.one\n' >test_more.py`, want: "test_one fails without"},
		{name: "a refactoring", setup: "$FIX", work: "sed -i 's/a [*] b/b * a/' calc.py", want: "the checks read the changed file; 2 tests pass as before."},
		{name: "a refactoring and a file that no test reads", setup: "$FIX", work: "sed -i 's/a [*] b/b * a/' calc.py; echo a,b >sample.csv", want: "the checks read 1 of the changed files; 2 tests pass as before."},
		{name: "more tests", setup: "$FIX", work: "echo 'def test_zero(): assert add(0, 0) == 0' >>test_calc.py", want: "1 new test passes"},
		{name: "documentation", work: "echo Adds. >README.md", want: "only documentation changed"},
		{name: "a check that names a test to be written", setup: "$FIX", accept: "pytest test_calc.py::test_neg", work: addNeg + "echo 'def test_neg(): assert neg(1) == -1' >>test_calc.py", want: "test_neg fails without"},
		{name: "a check that names a script to be written", setup: "$FIX", suite: "none", accept: "python3 check_neg.py", work: addNeg + "echo 'from calc import neg' >check_neg.py", want: "`python3 check_neg.py` fails without"},
		{name: "a fixture in conftest", setup: "$FIX", work: addNeg + `printf 'import pytest\n@pytest.fixture\ndef one(): return 1\n' >conftest.py; echo 'def test_neg(one): assert neg(one) == -1' >>test_calc.py`, want: "test_neg fails without"},
		{name: "settings of the project and of pytest", work: `$FIX; printf '[project]\nname = "calc"\n[tool.pytest.ini_options]\naddopts = "-ra"\n' >pyproject.toml`, want: "test_add"},
		{name: "a module that the tests wait for", setup: "rm calc.py", work: `printf 'def add(a, b): return a + b\ndef mul(a, b): return a * b\n' >calc.py`, want: "test_add and 1 more fail without"},
		{name: "a module named like a fixture", setup: "mv calc.py expected_value.py; sed -i s/calc/expected_value/ test_calc.py", work: "sed -i 's/a - b/a + b/' expected_value.py", want: "test_add fails without"},
		{name: "a case in front of the old ones", setup: withCases, work: `$FIX; sed -i 's/\[(/&[4, 4], 8), (/' test_calc.py`, want: "test_add"},
		{name: "a first Makefile", setup: "$FIX", accept: "make test", work: `printf 'test:\n\tpython3 -m pytest\n' >Makefile; ` + touchPython, want: "Verified"},
		{name: "a check that only looks for a file", accept: "test -e notes.txt", suite: "none", work: "touch notes.txt", want: "`test -e notes.txt` fails without"},
		{name: "a flaky neighbour", setup: flakyTest, accept: python.suite, work: "$FIX", want: "1 is flaky"},
		{name: "a flaky test in a check", setup: flakyTest, suite: "none", accept: "pytest", work: "$FIX", want: "test_add fails without"},
	},
	shell: {
		{name: "a fix", work: "$FIX", want: "`make test` fails without the change"},
		{name: "a fix and one more case", work: `$FIX; echo 'test $? = 0 -a "$(sh calc.sh 0 1)" = 1' >>check.sh`, want: "`make test` fails without the change"},
		{
			name: "a new source file in the Makefile", work: "echo 'int one(void) { return 0; }' >one.c; echo 'int one(void); int zero(void) { return one(); }' >zero.c; sed -i 's/SRC = zero.c/& one.c/' Makefile",
			setup: `printf 'SRC = zero.c\ntest:\n\tcc -o t tests/t.c $(SRC) && ./t\n' >Makefile; echo 'int zero(void) { return 1; }' >zero.c; echo 'int zero(void); int main(void) { return zero(); }' >tests/t.c`, want: "`make test` fails without",
		},
	},
	golang: {
		{name: "a feature", setup: "$FIX", work: "echo 'func Neg(a int) int { return -a }' >>calc.go; echo 'func TestNeg(t *testing.T) { if Neg(1) != -1 { t.Fail() } }' >>calc_test.go", want: "TestNeg fails without the change and passes with it; 2 other tests pass as before."},
		{name: "a fix of a panic", setup: "sed -i 's/return a - b/panic(1)/' calc.go", work: "sed -i 's/panic(1)/return a + b/' calc.go", want: "TestAdd fails without"},
	},
	node:  {{name: "a fix and a new script", work: `$FIX; sed -i 's/"test"/"start": "node calc.js", &/' package.json`, want: "adds two numbers fails without"}},
	ruby:  {{name: "a fix", work: "$FIX", want: "calc adds fails without"}},
	jest:  {{name: "a feature", setup: withRunners + "; $FIX", work: `echo 'exports.one = 1' >>calc.js; echo "test('is one', () => expect(require('./calc').one).toBe(1))" >one.test.js`, want: "one.test.js > is one fails without"}},
	rust:  {{name: "a feature", setup: "$FIX", work: `sed -i '1i pub fn one() -> i32 { 1 }' src/lib.rs; sed -i 's/use super::.;/&\n#[test] fn test_one() { assert_eq!(one(), 1); }/' src/lib.rs`, want: "test_one fails without"}},
	cmake: {{name: "a new source file", work: "echo 'int sum(int a, int b) { return a + b; }' >sum.c; sed -i 's/a - b/sum(a, b)/; 1i int sum(int, int);' calc.c; sed -i 's/calc calc.c/& sum.c/' CMakeLists.txt", want: "test_add fails without"}},
	maven: {{name: "a fix", work: "$FIX", want: "testAdd fails without"}},
}

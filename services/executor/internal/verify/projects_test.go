package verify

var python = &project{name: "python", suite: "python3 -m pytest", fix: "sed -i 's/a - b/a + b/' calc.py", files: files{
	"calc.py":      "def add(a, b):\n    return a - b\ndef mul(a, b):\n    return a * b\n",
	"test_calc.py": "from calc import *\ndef test_add():\n    assert add(2, 3) == 5\ndef test_mul():\n    assert mul(2, 3) == 6\n",
}}

var shell = &project{name: "shell", suite: "make test", fix: "sed -i 's/1 - /1 + /' calc.sh", files: files{
	"Makefile":           "SH = sh\ntest:\n\t$(SH) check.sh\n",
	"calc.sh":            "echo $(($1 - $2))\n",
	"check.sh":           "test \"$(sh calc.sh 2 3)\" = \"$(cat tests/expected.txt)\"\n",
	"tests/expected.txt": "5\n",
}}

var golang = &project{name: "go", suite: "go test -vet=off ./...", fix: "sed -i 's/a - b/a + b/' calc.go", files: files{
	"go.mod":  "module calc\n",
	"calc.go": "package calc\n\nvar Add = func(a, b int) int { return a - b }\n\nfunc Mul(a, b int) int { return a * b }\n",
	"calc_test.go": `package calc

import "testing"

func TestAdd(t *testing.T) { if Add(2, 3) != 5 { t.Fail() } }
func TestMul(t *testing.T) { if Mul(2, 3) != 6 { t.Fail() } }
`}}

const calcJS = "exports.add = (a, b) => a - b\nexports.mul = (a, b) => a * b\n"

var node = &project{name: "node", suite: "npm test", fix: "sed -i 's/a - b/a + b/' calc.js", files: files{
	"package.json": `{"name": "calc", "scripts": {"test": "node --test"}}`,
	"calc.js":      calcJS,
	"calc.test.js": `const test = require('node:test'), assert = require('assert'), calc = require('./calc')
test('adds two numbers', () => assert.equal(calc.add(2, 3), 5))
test('multiplies', () => assert.equal(calc.mul(2, 3), 6))
`}}

// withRunners is the setup of a project that needs Jest or Mocha.
const withRunners = "ln -s $RUNNERS node_modules"

var jest = &project{name: "jest", slow: true, suite: "npm test", fix: node.fix, files: files{
	"package.json": `{"name": "calc", "scripts": {"test": "jest -i"}}`,
	"calc.js":      calcJS,
	"calc.test.js": `const calc = require('./calc')
test('adds two numbers', () => expect(calc.add(2, 3)).toBe(5))
test('multiplies', () => expect(calc.mul(2, 3)).toBe(6))
`}}

var ruby = &project{name: "ruby", suite: "rspec", fix: "sed -i 's/a - b/a + b/' lib/calc.rb", files: files{
	"lib/calc.rb": "def add(a, b) = a - b\ndef mul(a, b) = a * b\n",
	"spec/calc_spec.rb": `require 'calc'
RSpec.describe 'calc' do
  it('adds') { expect(add(2, 3)).to eq 5 }
  it('multiplies') { expect(mul(2, 3)).to eq 6 }
end
`}}

var rust = &project{name: "rust", slow: true, suite: "cargo test --workspace", fix: "sed -i 's/a - b/a + b/' src/lib.rs", files: files{
	"Cargo.toml": "[package]\nname = \"calc\"\nversion = \"0.1.0\"\nedition = \"2021\"\n",
	"src/lib.rs": `pub fn add(a: i32, b: i32) -> i32 { a - b }
pub fn mul(a: i32, b: i32) -> i32 { let _ = ('{', r#"}"}"#); a * b }

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn test_add() { assert_eq!(add(2, 3), 5); }
    #[test]
    fn test_mul() { assert_eq!(mul(2, 3), 6); }
}
`}}

var cmake = &project{name: "cmake", slow: true, suite: "cmake -B build && cmake --build build && ctest --test-dir build", fix: "sed -i 's/a - b/a + b/' calc.c", files: files{
	"CMakeLists.txt": `cmake_minimum_required(VERSION 3.16)
project(calc C)
enable_testing()
add_library(calc calc.c)
foreach(name add mul)
  add_executable(test_${name} tests/${name}.c)
  target_link_libraries(test_${name} calc)
  add_test(NAME test_${name} COMMAND test_${name})
endforeach()
`,
	"calc.c":      "int add(int a, int b) { return a - b; }\nint mul(int a, int b) { return a * b; }\n",
	"tests/add.c": "#include <assert.h>\nint add(int, int);\nint main(void) { assert(add(2, 3) == 5); }\n",
	"tests/mul.c": "#include <assert.h>\nint mul(int, int);\nint main(void) { assert(mul(2, 3) == 6); }\n",
}}

var maven = &project{name: "maven", slow: true, suite: "mvn -B -q test", fix: "sed -i 's/a - b/a + b/' src/main/java/Calc.java", files: files{
	"pom.xml": `<project>
<modelVersion>4.0.0</modelVersion><groupId>example</groupId><artifactId>calc</artifactId><version>1</version>
<properties>
<maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
</properties>
<dependencies>
<dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version><scope>test</scope></dependency>
</dependencies>
</project>
`,
	"src/main/java/Calc.java": "class Calc {\nstatic int add(int a, int b) { return a - b; }\nstatic int mul(int a, int b) { return a * b; }\n}\n",
	"src/test/java/CalcTest.java": `public class CalcTest {
@org.junit.Test public void testAdd() { assert Calc.add(2, 3) == 5; }
@org.junit.Test public void testMul() { assert Calc.mul(2, 3) == 6; }
}
`}}

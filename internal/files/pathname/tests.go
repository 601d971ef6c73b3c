package pathname

import "github.com/piharness/pi-harness/internal/core/lazyregexp"

var (
	caseFile = lazyregexp.New(`_test\.go$|(^|/)(test_[^/]*|[^/]*_test)\.py$|\.(test|spec)\.[cm]?[jt]sx?$|_(spec|test)\.rb$` +
		`|(^|/)src/test/.*(Tests?|IT|/Test[A-Z]\w*)\.(java|kt|scala|groovy)$|^([^/]+/)*tests/[^/]+\.rs$`)
	supportFile = lazyregexp.New(`(^|/)(tests?|testing|__tests__|__mocks__|__snapshots__|__fixtures__|specs?|test[_-]?(data|utils?|helpers?|support|suite)` +
		`|fixtures?|goldens?|e2e|testFixtures|[a-z]+Test)/` +
		`|(^|/)(test[_-][^/]*|tests?|conftest|test[_-]?(utils?|helpers?))(\.\w+)?$|(^|/)expected([^/.]*|[^/]*\.(txt|out|json|ya?ml|csv|xml|html))$|[._-](tests?|spec|expected)\.\w+$|\.(snap|golden|expected|bats)$` +
		`|[a-z0-9]Tests?\.(java|kt|cs|swift|scala|php)$`)
	// productFile overrides supportFile, for code that only happens to be about tests or specifications.
	productFile = lazyregexp.New(`(^|/)src/main/|^\.github/|(^|/)(specs?|testing)/[^/]*\.(go|py|rs)$|(^|/)spec\.(go|py|rs)$`)
)

// IsTestCase reports whether a file holds test cases, which a runner finds by its name.
func IsTestCase(path string) bool { return caseFile().MatchString(path) }

// IsTest reports whether a file holds test cases, or is a fixture or a helper of tests.
func IsTest(path string) bool {
	return IsTestCase(path) || supportFile().MatchString(path) && !productFile().MatchString(path)
}

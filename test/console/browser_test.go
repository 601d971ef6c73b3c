package console

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The keys that are not characters, by WebDriver's codes.
const keyTab, keyEnter, keyEscape, keyDown = "\ue004", "\ue007", "\ue00c", "\ue015"

// keyShift goes before another key, to hold Shift while that is pressed.
const keyShift = "\ue008"

type browser interface {
	// open makes a page that shares the storage of another or, if that is nil, has its own.
	open(beside page, seen *sightings) (page, error)
}

type page interface {
	navigate(url string) error
	// evaluate runs a script whose value is a string, or a promise of one.
	evaluate(script string) (string, error)
	// mouse presses or releases the left button. count is 2 for the second half of a double click.
	mouse(at point, down bool, count int) error
	key(key string) error
	resize(width, height int, scale float64) error
	screenshot() ([]byte, error)
	close()
}

type point struct{ X, Y float64 }

// sightings are a page's script errors, its breaches of the content policy, and its requests.
type sightings struct {
	mu                sync.Mutex
	faults, requested []string
}

func (s *sightings) fault(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, text)
}

func (s *sightings) request(url string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requested = append(s.requested, url)
}

func (s *sightings) requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requested)
}

// tab is a page that fails its test if it has a fault.
type tab struct {
	*testing.T
	sightings
	page page
	// inspected counts the calls of inspect.
	inspected int
	// provoked has a part of each refusal that the test causes on purpose, which Firefox reports as a script error.
	provoked []string
}

func newTab(t *testing.T) *tab { return openTab(t, nil) }

// sibling opens another tab that shares this one's storage.
func (b *tab) sibling() *tab { return openTab(b.T, b.page) }

func openTab(t *testing.T, beside page) *tab {
	b := &tab{T: t}
	var err error
	b.page, err = theBrowser.open(beside, &b.sightings)
	require.NoError(t, err)
	t.Cleanup(func() {
		b.page.close()
		b.mu.Lock()
		defer b.mu.Unlock()
		require.Empty(t, slices.DeleteFunc(b.faults, func(fault string) bool {
			return slices.ContainsFunc(b.provoked, func(part string) bool { return strings.Contains(fault, part) })
		}))
	})
	b.resize(1440, 1000)
	return b
}

func (b *tab) resize(width, height int) { require.NoError(b, b.page.resize(width, height, 1)) }

func (b *tab) evaluate(expression string) (string, error) {
	return b.page.evaluate("(async () => JSON.stringify(await (" + expression + ") ?? null))()")
}

func eval[T any](b *tab, expression string) (value T) {
	b.Helper()
	text, err := b.evaluate(expression)
	require.NoError(b, err)
	require.NoError(b, json.Unmarshal([]byte(text), &value))
	return value
}

func (b *tab) do(expression string) {
	b.Helper()
	eval[any](b, "void ("+expression+")")
}

func (b *tab) visit(url string) { require.NoError(b, b.page.navigate(url)) }

func (b *tab) goTo(fragment string) { b.do(fmt.Sprintf("location.hash = %q", fragment)) }

// await polls until an expression is true. An error counts as false, since the page may be loading.
func (b *tab) await(expression string) {
	b.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		if done, _ := b.evaluate("Boolean(" + expression + ")"); done == "true" {
			return
		}
		if time.Now().After(deadline) {
			b.Fatalf("never true: %s\nThe page says:\n%.5000s", expression, eval[string](b, "document.body.innerText"))
		}
	}
}

func find(selector, text string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find(e => e.checkVisibility() && e.textContent.includes(%q))", selector, text)
}

// see waits for a visible element that holds the text.
func (b *tab) see(selector, text string) {
	b.Helper()
	b.await(find(selector, text))
}

// seeNo waits until there is no such element.
func (b *tab) seeNo(selector, text string) {
	b.Helper()
	b.await("!" + find(selector, text))
}

// texts returns the text of each element that matches now.
func (b *tab) texts(selector string) []string {
	return eval[[]string](b, fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.textContent)", selector))
}

// whenClickable waits until such an element is enabled and the topmost at its own centre, so that a person could click it.
// It then runs a statement, in which e is the element and at its centre, before the page can change.
func (b *tab) whenClickable(selector, text, statement string) {
	b.Helper()
	b.await(`(e => {
		const centre = () => (box => ({X: box.x + box.width / 2, Y: box.y + box.height / 2}))(e.getBoundingClientRect());
		const onTop = () => e.contains(document.elementFromPoint(centre().X, centre().Y));
		if (!onTop()) e.scrollIntoView({block: "center"});
		if (e.matches(":disabled, [aria-disabled=true]") || !onTop()) return false;
		const at = centre();
		` + statement + `;
		return true;
	})(` + find(selector, text) + ")")
}

func (b *tab) click(selector, text string) {
	b.Helper()
	b.whenClickable(selector, text, "e.focus(), e.click()")
}

// aim returns where to point the mouse in order to click such an element.
func (b *tab) aim(selector, text string) point {
	b.Helper()
	b.whenClickable(selector, text, "window.aimed = at")
	return eval[point](b, "window.aimed")
}

func (b *tab) mouseClick(at point, count int) {
	require.NoError(b, b.page.mouse(at, true, count))
	require.NoError(b, b.page.mouse(at, false, count))
}

func (b *tab) press(keys string) {
	for _, key := range keys {
		require.NoError(b, b.page.key(string(key)))
	}
}

// pressUntil presses a key until the focus is on an element that matches and holds the text.
func (b *tab) pressUntil(key, selector, text string) {
	b.Helper()
	b.see(selector, text)
	for range 200 {
		if eval[bool](b, fmt.Sprintf("(e => e.matches(%q) && e.textContent.includes(%q))(document.activeElement)", selector, text)) {
			b.await("document.activeElement.ariaDisabled !== 'true'")
			return
		}
		// Past the page's last control, Tab gives the focus to Firefox's own, and a driver cannot bring it back.
		if key == keyTab && eval[bool](b, "!!(document.activeElement.compareDocumentPosition("+find(selector, text)+" ?? document.activeElement) & Node.DOCUMENT_POSITION_PRECEDING)") {
			require.NoError(b, b.page.key(keyShift+keyTab))
		} else {
			b.press(key)
		}
	}
	b.Fatalf("the keyboard does not reach %s %q", selector, text)
}

func (b *tab) set(name, value string) {
	b.Helper()
	b.await(fmt.Sprintf(`(e => (e.value = %q, e.dispatchEvent(new Event("input", {bubbles: true})), e.value === %[1]q))(%s)`, value, find("[name="+name+"]", "")))
}

func (b *tab) save(name string) {
	picture, err := b.page.screenshot()
	require.NoError(b, err)
	require.NoError(b, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
}

package tools

import (
	"fmt"
	"strings"

	"github.com/piharness/pi-harness/internal/files/secret"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

// CheckMasks refuses the arguments of a command, or of a tool in another program, if they hold a mask: it would be
// stored or sent in place of the secret. tool.Mask is also ordinary code, so it counts only once the model was shown it.
func CheckMasks(arguments string, shown bool) error {
	masks := secret.Masks(arguments)
	if shown && strings.Contains(arguments, tool.Mask) {
		masks = append(masks, tool.Mask)
	}
	if len(masks) > 0 {
		return fmt.Errorf("%s is a mask, not the secret itself. Have a command take the value from the file or variable that holds it", masks[0])
	}
	return nil
}

// checkMasksKept refuses a change that would put a mask into a file. Those that stand for one of the file's own
// credentials have been replaced by then.
func (e *Env) checkMasksKept(before, after string) error {
	masks := secret.Masks(after)
	if strings.Contains(after, tool.Mask) && (e.MaskShown || e.Masker.HidesValueIn(before)) {
		masks = append(masks, tool.Mask)
	}
	for _, mask := range masks {
		if strings.Count(after, mask) > strings.Count(before, mask) {
			return fmt.Errorf("%s is a mask, not the secret itself. Use edit on the text around it, or copy the value with a command", mask)
		}
	}
	return nil
}

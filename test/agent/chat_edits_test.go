package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
)

func TestChatSeesEditsAndNoBranchTakesThemBack(t *testing.T) {
	t.Parallel()
	repo := repository(t, map[string]string{"f": "one\n", "gone": "x\n", "locked": "as-it-was\n", ".gitignore": "ignored\n"})
	c := chat(t, repo, t.TempDir(), "--protect", "locked")
	c.say(tag(obliging)+" run echo agent > theirs", "It ran.")

	write(t, repo, map[string]string{"f": "two\n", "new": "fresh\n", "ignored": "x", "id_rsa": "x", "locked": "changed\n"})
	require.NoError(t, os.Remove(filepath.Join(repo, "gone")))
	c.say("run echo $(ls) $(cat f locked); sed -i s/two/three/ f", "The user edited f, gone, new.", "f locked new theirs two as-it-was", "It ran.")
	c.say("/apply", "Applied f, theirs")
	assert.Equal(t, "three\n", read(t, repo, "f"))

	// This branch leaves before the edits, and before the agent's change to one of them.
	c.say("/fork", "which message?")
	c.press(up + "\r")
	c.expect("── Branch", "It ran.")
	c.say(ctrlU+"/apply", "Applied f")
	assert.Equal(t, "two\nfresh\nchanged\n", read(t, repo, "f")+read(t, repo, "new")+read(t, repo, "locked"))
	c.say("run echo $(cat f new); echo agent > f; printf '\\0agent' > binary", "The user edited", "two fresh", "It ran.")

	write(t, repo, map[string]string{"f": "mine\n", "binary": "\x00mine"})
	c.say("run echo $(grep -c '^<<<<<<<' f) conflict", "conflict with your changes in binary, f", "1 conflict", "It ran.")
	c.say("/apply", "Applied f")
	assert.Equal(t, "\x00mine", read(t, repo, "binary"))
	c.leave()
}

func TestChatCompletesFilesAttachesImagesRunsCommandsAndResumes(t *testing.T) {
	t.Parallel()
	repo := repository(t, map[string]string{"docs/a shot.png": "\x89PNG\r\n\x1a\n...."})
	script := tag(func(r *scripted.Request) scripted.Reply {
		images := 0
		for _, message := range r.Messages {
			images += message.Images
		}
		return scripted.Text(fmt.Sprintf("Images %d, output %v", images, r.Mentions("printed-42")))
	})
	c := chat(t, repo, t.TempDir())
	c.press(script + " older @sho")
	c.expect("docs/a shot.png")
	c.say("\t", "Images 1, output false")
	c.say("@missing.png", "cannot attach")
	c.say(ctrlU+"!echo printed-$((6*7)); exit 3", "printed-42", "exit status 3")
	c.say("!sleep 1000", "running your command")
	c.press(ctrlC)
	c.expect("killed")
	c.say("see", "Images 1, output true")

	c.say("/new", "A new conversation")
	c.say(script, "Images 0")
	c.say("/resume", "which conversation?", "older")
	c.press("j\r")
	c.expect("── Branch", "Images 1, output true")
	c.leave()
}

//go:build k8s

package k8s

import (
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDev(t *testing.T) {
	in := install(t, "dev")
	t.Run("a task over REST succeeds and is traced", in.testREST)
	t.Run("a task from the CLI succeeds and is traced", in.testCLI)
	t.Run("a task clones and pushes without seeing the password", in.testGit)
	t.Run("tasks land on the image of their pool", in.testPools)
	t.Run("Qwen Code works as the coder", in.testAgent)
	t.Run("the sandbox tests pass in an executor pod", in.testSandbox)
	t.Run("secrets are made once", testSecretsAreKept)
	t.Run("hundreds of sessions wait on a model", in.testFootprint)
	t.Run("restarts and scaling disturb no task", in.testDraining)
	t.Run("killed pods lose no task and repeat no effect", in.testKilling)
}

func TestProduction(t *testing.T) {
	password := rand.Text()
	kubectl(t, "create", "namespace", "outside")
	kubectl(t, "--namespace", "outside", "create", "secret", "generic", "database", "--from-literal", "password="+password)
	apply(t, "outside")
	in := install(t, "production", "DATABASE_URL=postgres://postgres:"+password+"@postgres.outside/postgres?sslmode=disable")

	t.Run("tasks outlast the loss of each NATS server and of Postgres", in.testLosingStores)
	t.Run("the shared-network component gives commands a network", func(t *testing.T) {
		assert.Regexp(t, "^000", in.output(t, "", fetchFromFixture))
		apply(t, "shared-network")
		settle(t)
		assert.Equal(t, "200", in.output(t, "", fetchFromFixture))
	})
}

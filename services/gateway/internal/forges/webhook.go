package forges

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/forge"
)

const (
	// Anyone can send a delivery, so its size and time are bounded. The next poll makes up for one that is refused.
	maxDelivery   = 4 << 20
	deliveryLimit = 30 * time.Second
)

// ServeHTTP takes a webhook delivery for the kind of forge that the path names.
func (s *Service) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(deliveryLimit)) // Every connection here supports one.
	body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, maxDelivery))
	if err != nil {
		http.Error(w, fmt.Sprintf("the delivery was cut short, or is over %d MiB", maxDelivery>>20), http.StatusBadRequest)
		return
	}
	status, err := s.deliver(request.PathValue("kind"), request.Header, body)
	if err != nil {
		http.Error(w, err.Error(), status)
		return
	}
	w.WriteHeader(status)
}

func (s *Service) deliver(kind string, header http.Header, body []byte) (status int, refusal error) {
	status, refusal = http.StatusNotFound, fmt.Errorf("this server has no forge of the kind %.20q whose webhook_secret_env is set", kind)
	// Several accounts can be of one kind. The secret tells which the delivery is for.
	signed := map[*account]*forge.Hint{}
	for _, r := range s.repositories {
		secret := strings.TrimSpace(os.Getenv(r.WebhookSecretEnv))
		if r.Kind != kind || secret == "" || r.api == nil {
			continue
		}
		if _, tried := signed[r.account]; !tried {
			switch found, err := r.api.Webhook(header, body, secret); {
			case errors.Is(err, forge.ErrSignature):
				signed[r.account] = nil
				if len(signed) == 1 {
					status, refusal = http.StatusUnauthorized, fmt.Errorf("%w: give the forge the value of the variable that webhook_secret_env names", err)
				}
			case err != nil:
				return http.StatusBadRequest, err
			case found.Ref.Repo == "":
				return http.StatusNoContent, nil
			default:
				signed[r.account] = &found
				status, refusal = http.StatusNotFound, fmt.Errorf("this server does not watch %.200q: list it under forges in harness.yaml", found.Ref.Repo)
			}
		}
		if found := signed[r.account]; found != nil && strings.EqualFold(found.Ref.Repo, r.name) {
			s.sendHint(r, *found)
			return http.StatusAccepted, nil
		}
	}
	return status, refusal
}

type addressedHint struct {
	Repository string
	Hint       forge.Hint
}

// sendHint reaches the holder of the lease, whichever gateway that is.
func (s *Service) sendHint(r *repository, hint forge.Hint) {
	encoded, _ := json.Marshal(addressedHint{r.id(), hint}) // It holds only strings and numbers.
	if s.watchers.Load() != nil {
		s.takeHint(encoded)
	} else {
		bus.PublishForgeHint(s.nats, encoded)
	}
}

func (s *Service) takeHint(encoded []byte) {
	var sent addressedHint
	if watchers := s.watchers.Load(); watchers != nil && json.Unmarshal(encoded, &sent) == nil && (*watchers)[sent.Repository] != nil {
		(*watchers)[sent.Repository].hear(sent.Hint)
	}
}

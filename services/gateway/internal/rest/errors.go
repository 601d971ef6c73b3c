package rest

import (
	"math"
	"net/http"
	"strconv"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// WriteError answers with an error of the API, as a google.rpc.Status.
func WriteError(w http.ResponseWriter, err error) {
	failure := status.Convert(err)
	if failure.Code() == codes.InvalidArgument && piharness.Reason(err) == "" {
		err = refuse.Invalid.Errorf("%s", failure.Message())
	}
	code := runtime.HTTPStatusFromCode(failure.Code())
	switch {
	case failure.Code() == codes.FailedPrecondition:
		code = http.StatusConflict
	case piharness.Reason(err) == refuse.TooLarge.Reason:
		code = http.StatusRequestEntityTooLarge
	case code == http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	for _, detail := range failure.Details() {
		if retry, ok := detail.(*errdetails.RetryInfo); ok {
			w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(retry.GetRetryDelay().AsDuration().Seconds()))))
		}
	}
	writeStatus(w, code, err)
}

func writeStatus(w http.ResponseWriter, code int, err error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	body, _ := encoding.Marshal(status.Convert(err).Proto())
	_, _ = w.Write(body)
}

package cli

import (
	"errors"
	"math"
	"strings"
	"time"
)

// longDuration is a flag's value: a positive duration, which may also be given in days.
type longDuration time.Duration

func (d *longDuration) Set(text string) error {
	scale := time.Duration(1)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		text, scale = days+"h", 24
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed <= 0 || parsed > math.MaxInt64/scale || scale > 1 && strings.ContainsAny(text[:len(text)-1], "hms") {
		return errors.New("write a length of time above zero, such as 30d or 12h")
	}
	*d = longDuration(parsed * scale)
	return nil
}

func (d *longDuration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (*longDuration) Type() string { return "duration" }

// Package input is what the relay's protocols have in common. Each is a package below this one,
// with a function that takes a [Host] and returns its routes as a server.Input.
//
// An input decodes a request, maps it to a batch, pushes that, and words the reply. It keeps no
// state between requests.
package input

import (
	"context"
	"errors"

	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A Host is the relay, as an input sees it.
type Host struct {
	// Gate reads and decodes bodies within the bounds on memory.
	Gate *intake.Gate
	// Push takes a batch through the pipeline, and gives each point its outcome. When it returns
	// nil, the batch may be acknowledged. It sets the batch's Source if that is empty.
	Push func(context.Context, *traffic.Batch) error
	// Allow returns an error for a project that callers may not use. Push checks this too.
	Allow func(project string) error
	// Refuse counts and logs a request that is refused whole, and returns the gRPC status for
	// it. An error that is not one of Gate's, Push's or Allow's means a malformed request.
	Refuse func(context.Context, error) error

	// AddAssembler is for an input whose batches have an Assemble. The assembler's rows may take
	// AssemblyBytes of memory.
	AddAssembler  func(pipeline.Assembler)
	AssemblyBytes int

	// OTLP has the project, the resource attributes and the owner that the relay was given.
	OTLP otlp.Config
	// Place returns the project and the location for input that names none.
	Place func() Place
}

// A Place may change while the relay runs, because the metadata server can answer late.
type Place struct {
	Project, Location string
	// AwaitsProject is set while the project is still being looked up.
	AwaitsProject bool
}

// ErrNoProject refuses a request that names no project while the relay knows none. The sender
// may send it again.
var ErrNoProject = errors.New("the request names no project, and the relay has found none yet; give it --project")

// ErrNoLocation is ErrNoProject for a Prometheus series with no location.
var ErrNoLocation = errors.New("a series has no location; give the relay --resource location=REGION, or the sender the external label location")

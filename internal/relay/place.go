package relay

import (
	"github.com/tsgate/tsgate/internal/input"
	"github.com/tsgate/tsgate/internal/otlp"
)

// A placed is the relay's place, with the mapper that uses it.
type placed struct {
	input.Place
	mapper *otlp.Mapper
}

// SetProject ends [Config.AwaitsProject]. The project may be empty, if there is none.
func (r *Relay) SetProject(project string) error {
	return r.setPlace(func(p *input.Place) { p.Project, p.AwaitsProject = project, false })
}

// SetLocation gives the location of the Kubernetes resources that name none.
func (r *Relay) SetLocation(location string) error {
	return r.setPlace(func(p *input.Place) { p.Location = location })
}

// Place returns the relay's project and location, as far as they are known.
func (r *Relay) Place() input.Place { return r.place.Load().Place }

func (r *Relay) setPlace(change func(*input.Place)) (err error) {
	for {
		old := r.place.Load()
		next := placed{Place: old.Place}
		change(&next.Place)
		cfg := r.cfg.OTLP
		cfg.Project, cfg.Region = next.Project, next.Location
		if next.mapper, err = otlp.New(cfg); err != nil || r.place.CompareAndSwap(old, &next) {
			return err
		}
	}
}

package commit

// Settings lets a public Config carry what only this module may set, without adding it to
// its API. The Config embeds Settings under an unexported name.
type Settings struct {
	owner    Owner
	withhold func(project string) bool
}

func (s *Settings) settings() *Settings { return s }

// A Config is a *writer.Config.
type Config interface{ settings() *Settings }

// Attach gives the writer that is made from cfg an owner.
func Attach(cfg Config, owner Owner) { cfg.settings().owner = owner }

// OwnerOf returns what Attach was given, or nil.
func OwnerOf(cfg Config) Owner { return cfg.settings().owner }

// Withhold has the writer that is made from cfg leave some projects' backlogs in the spool,
// unsent and uncounted. withhold is called while the writer is made, for each record.
func Withhold(cfg Config, withhold func(project string) bool) { cfg.settings().withhold = withhold }

// Withheld reports whether a project's backlog is to be left in the spool.
func Withheld(cfg Config, project string) bool {
	withhold := cfg.settings().withhold
	return withhold != nil && withhold(project)
}

// Handle lets a public type carry a Queue in the same way.
type Handle struct{ held Queue }

func (h Handle) queue() Queue { return h.held }

// HandleOn returns a handle on q.
func HandleOn(q Queue) Handle { return Handle{q} }

// Of returns the Queue of a *writer.Writer.
func Of(w interface{ queue() Queue }) Queue { return w.queue() }

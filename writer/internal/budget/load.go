package budget

// Load is an amount of items, which are points in memory and records on disk.
type Load struct{ Items, Bytes int }

// Plus returns the sum of two loads.
func (l Load) Plus(o Load) Load { return Load{l.Items + o.Items, l.Bytes + o.Bytes} }

func (l Load) minus(o Load) Load  { return Load{l.Items - o.Items, l.Bytes - o.Bytes} }
func (l Load) over(n int) Load    { return Load{l.Items / n, l.Bytes / n} }
func (l Load) min(o Load) Load    { return Load{min(l.Items, o.Items), min(l.Bytes, o.Bytes)} }
func (l Load) max(o Load) Load    { return Load{max(l.Items, o.Items), max(l.Bytes, o.Bytes)} }
func (l Load) within(o Load) bool { return l.Items <= o.Items && l.Bytes <= o.Bytes }

// Room is what a project may take at one moment, and what it has taken of that.
type Room struct {
	Taken Load
	// held is what the project held before, and free what it may add to that.
	held, free Load
	// least is how many items may be taken whatever their size.
	least int
}

// Take takes an item if it fits, and reports whether it did.
func (r *Room) Take(bytes int) bool {
	fits := r.Fits(bytes)
	if fits {
		r.Force(bytes)
	}
	return fits
}

// Fits reports whether Take would succeed.
func (r *Room) Fits(bytes int) bool {
	return r.Taken.Items < r.least || r.Taken.Plus(Load{1, bytes}).within(r.free)
}

// TakeSpare is Take for an item that is not needed yet. Such items leave half of what the project
// may hold free.
func (r *Room) TakeSpare(bytes int) bool { return r.FitsSpare(bytes) && r.Take(bytes) }

// FitsSpare reports whether TakeSpare would succeed.
func (r *Room) FitsSpare(bytes int) bool {
	return r.Taken.Plus(Load{1, bytes}).within(r.free.minus(r.held).over(2))
}

// Force takes an item whether or not it fits.
func (r *Room) Force(bytes int) { r.Taken = r.Taken.Plus(Load{1, bytes}) }

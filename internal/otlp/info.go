package otlp

import (
	"slices"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// Info series carry the attributes of a resource or a scope, and come from no data point.
const (
	targetInfo = "target_info"
	scopeInfo  = "otel_scope_info"
)

// targetLabels are the attributes that the exporter also leaves out of target_info.
var targetLabels = []string{"location", "cluster", "namespace", "job", "service_namespace", "instance"}

func (w *walker) addTargetInfo(at Location, end int64) {
	if w.resource.target == nil || w.targetFault != None || end == 0 {
		return
	}
	s := w.infoSlot(targetInfo)
	var shown attributes
	for i, kv := range w.resource.attributes {
		switch key := kv.GetKey(); {
		case slices.Contains(serviceKeys, key):
		case w.cfg.Mapping == ManagedPrometheus:
			if !slices.Contains(targetLabels, key) {
				shown = append(shown, kv)
			}
		case isTelemetryKey(key):
			s.metric.Labels[key] = text(kv.GetValue())
		default:
			if i < w.resource.own {
				at.Attribute = i
			}
			w.warn(rule.LabelKeyFormat, at, badKey(key)+", so "+targetInfo+" may be refused")
			return
		}
	}
	w.renamed = setAllLabels(s.metric.Labels, shown)
	w.emitInfo(s, at, end)
}

func (w *walker) addScopeInfo(at Location) {
	if w.cfg.Mapping != ManagedPrometheus || w.addedFor == "" || len(w.added) == 0 || w.newest == 0 {
		return
	}
	if a := w.scope.GetAttributes(); len(a) > maxAttributes {
		w.refuse(rule.LabelCount, at, 0, tooManyAttributes(a))
		return
	}
	s := w.infoSlot(scopeInfo)
	w.setLabels(s, w.scope.GetAttributes())
	w.emitInfo(s, at, w.newest)
}

func (w *walker) infoSlot(name string) *slot {
	s := w.slots.peek()
	s.metric.Type, s.Series.MetricKind, s.Series.Resource = prometheusPrefix+name+"/gauge", gauge, w.resource.target.message
	s.Series.Unit, s.Series.Description = "", ""
	clear(s.metric.Labels)
	return s
}

// emitInfo adds an info series once in an export.
func (w *walker) emitInfo(s *slot, at Location, end int64) {
	w.identity.Load(w.resource.project, &s.Series)
	if key := w.identity.Key(); !w.infos[key] {
		if w.infos == nil {
			w.infos = map[series.Key]bool{}
		}
		w.infos[key] = true
		w.add(s, at, traffic.Info, 0, w.cfg.Mapping)
		w.setPoint(s, &point{end: end, value: integerValue(1)}, w.cfg.Mapping)
	}
}

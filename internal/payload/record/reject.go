package record

import "cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

// Reason is why a point was not written.
type Reason struct {
	// Service is set for CreateServiceTimeSeries.
	Service bool   `json:"service,omitempty"`
	State   string `json:"state"`
	Rule    string `json:"rule"`
	Message string `json:"message"`
}

// Reject returns the line of a request that was not written, with its newline.
func Reject(why Reason, req *monitoringpb.CreateTimeSeriesRequest) ([]byte, error) {
	body, err := encode(req)
	if err != nil {
		return nil, err
	}
	return annotate(struct {
		Version int `json:"version"`
		Reason
	}{version, why}, body)
}

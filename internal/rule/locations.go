package rule

import (
	"regexp"
	"strings"
)

// LocationClass is how sure tsgate is that the service knows a location.
type LocationClass int

// The classes of location.
const (
	KnownLocation LocationClass = iota
	// PlausibleLocation has the shape of a location. The service publishes no list, and any list ages.
	PlausibleLocation
	MalformedLocation
)

// ClassifyLocation classifies the value of a location label.
func ClassifyLocation(location string) LocationClass {
	if regions[location] || location == "global" {
		return KnownLocation
	}
	// The service does not check a zone's suffix: us-east1-1 has passed.
	if i := strings.LastIndexByte(location, '-'); i > 0 && regions[location[:i]] && isWord(location[i+1:]) {
		return KnownLocation
	}
	if region, ok := strings.CutPrefix(location, "aws:"); ok && isAWSRegion(region) {
		return KnownLocation
	}
	if locationShapes.MatchString(location) {
		return PlausibleLocation
	}
	return MalformedLocation
}

var locationShapes = regexp.MustCompile(`^(` + strings.Join([]string{
	// A Google region or zone, in a sovereign cloud too: us-east1, u-france-east1-a.
	`[a-z]+(-[a-z]+)+[0-9]+(-[a-z0-9]+)*`,
	// A country or a group of regions: us, europe, nam4.
	`[a-z]{2}|europe|asia|(nam|eur|asia)[0-9]+`,
	// An AWS region, zone or local zone: us-east-1a, eusc-de-east-1, us-west-2-lax-1a.
	`(aws:)?[a-z]{2,4}(-[a-z]+)+-[0-9]+[a-z]?(-[a-z0-9]+)*`,
	// An Azure region or zone: azure:eastus, westeurope, eastus2-1.
	`azure:[a-z0-9-]+|([a-z]+(north|south|east|west|central)|(north|south|east|west|central)[a-z]+)[0-9]?(-[0-9])?`,
}, "|") + `)$`)

// isAWSRegion matches us-east-1, us-gov-west-1 and their zones, such as us-east-1a.
func isAWSRegion(s string) bool {
	last := strings.LastIndexByte(s, '-')
	if last < 4 || s[2] != '-' || last == len(s)-1 || s[last+1] < '0' || s[last+1] > '9' {
		return false
	}
	for part := range strings.SplitSeq(s, "-") {
		if !isWord(part) {
			return false
		}
	}
	return true
}

func isWord(s string) bool {
	for _, c := range []byte(s) {
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') {
			return false
		}
	}
	return s != ""
}

// From the regional endpoints in Google's API discovery documents, November 2026.
var regions = func() map[string]bool {
	m := map[string]bool{}
	for region := range strings.FieldsSeq(`
		africa-south1 asia-east1 asia-east2 asia-northeast1 asia-northeast2 asia-northeast3 asia-south1
		asia-south2 asia-southeast1 asia-southeast2 asia-southeast3 asia-southeast4 australia-southeast1
		australia-southeast2 europe-central2 europe-north1 europe-north2 europe-north3 europe-southwest1
		europe-west1 europe-west10 europe-west12 europe-west15 europe-west2 europe-west3 europe-west4
		europe-west5 europe-west6 europe-west8 europe-west9 me-central1 me-central2 me-west1
		northamerica-northeast1 northamerica-northeast2 northamerica-south1 southamerica-east1
		southamerica-west1 us-central1 us-central2 us-central6 us-east1 us-east4 us-east5 us-east7
		us-south1 us-west1 us-west2 us-west3 us-west4 us-west8`) {
		m[region] = true
	}
	return m
}()

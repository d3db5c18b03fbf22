package mask

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
)

const bucketCount = 32

// outlook is the ASCII characters that a needle, or any in a bucket, may have at each of its first places.
type outlook [reach][2]uint64

func (n needle) outlook() (o outlook) {
	for i := range o {
		if o[i] = [2]uint64{^uint64(0), ^uint64(0)}; i < len(n.chars) {
			o[i] = n.chars[i].ascii
		}
	}
	return o
}

func (o outlook) or(other *outlook) outlook {
	for i := range o {
		o[i][0], o[i][1] = o[i][0]|other[i][0], o[i][1]|other[i][1]
	}
	return o
}

// chance estimates at what share of the positions in ordinary text it fits.
func (o outlook) chance() float64 {
	const digits, smallLetters = 0x3ff << '0', (1<<26 - 1) << ('a' - 64)
	chance := 1.0
	for _, set := range o {
		common := bits.OnesCount64(set[0]&(digits|1<<' ')) + bits.OnesCount64(set[1]&smallLetters)
		chance *= min(1, 0.06*float64(common)+0.004*float64(bits.OnesCount64(set[0])+bits.OnesCount64(set[1])))
	}
	return chance
}

// deal puts each needle where it adds least. A bucket also answers to every mixture of its needles.
func deal(needles []bucketNeedle) (buckets [bucketCount][]bucketNeedle) {
	alike := map[outlook][]bucketNeedle{}
	for _, n := range needles {
		alike[n.outlook()] = append(alike[n.outlook()], n)
	}
	commonestFirst := func(a, b outlook) int {
		return cmp.Or(cmp.Compare(b.chance(), a.chance()), slices.CompareFunc(a[:], b[:], func(a, b [2]uint64) int { return slices.Compare(a[:], b[:]) }))
	}
	var outlooks [bucketCount]outlook
	var costs [bucketCount]float64
	for _, o := range slices.SortedFunc(maps.Keys(alike), commonestFirst) {
		best, bestCost := 0, 0.0
		for i := range buckets {
			cost := outlooks[i].or(&o).chance() * float64(8+len(buckets[i])) // a stop costs about as much as eight needles
			if i == 0 || cost-costs[i] < bestCost-costs[best] {
				best, bestCost = i, cost
			}
		}
		buckets[best], outlooks[best], costs[best] = append(buckets[best], alike[o]...), outlooks[best].or(&o), bestCost
	}
	return buckets
}

// Package search ranks tools by how well their words fit a request in plain language.
//
// The score is BM25F (Robertson and Zaragoza, "The Probabilistic Relevance Framework", section 3.6).
package search

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

const (
	saturation    = 1.2  // BM25's k1
	lengthPenalty = 0.75 // BM25's b
	// Of two tools that have the request's words, the one with fewer other words in its name is the likelier.
	nameCoverageWeight = 1
)

// Tool is the texts of one tool.
type Tool struct {
	Name, Title, Description string
	Parameters               []string // their names
}

// The weights of a tool's name, summary, further description and parameters.
var fieldWeights = [...]float64{3, 3, 0.5, 0.3}

func (t *Tool) fields() [len(fieldWeights)][]string {
	summary, rest, _ := strings.Cut(strings.TrimSpace(t.Description), "\n")
	if !strings.Contains(summary, t.Title) {
		summary = t.Title + " " + summary
	}
	return [...][]string{terms(t.Name), terms(summary), terms(rest), terms(strings.Join(t.Parameters, " "))}
}

// Index is a list of tools, made ready for searching. It never changes.
type Index struct {
	postings  map[string][]posting
	nameTerms [][]string
}

type posting struct {
	tool  int
	score float64
}

// NewIndex takes time in proportion to the tools' texts.
func NewIndex(tools []Tool) *Index {
	index := &Index{postings: map[string][]posting{}, nameTerms: make([][]string, len(tools))}
	fields := make([][len(fieldWeights)][]string, len(tools))
	var meanLength [len(fieldWeights)]float64
	for i := range tools {
		fields[i] = tools[i].fields()
		index.nameTerms[i] = fields[i][0]
		for f, field := range fields[i] {
			meanLength[f] += float64(len(field)) / float64(len(tools))
		}
	}
	for i := range tools {
		frequency := map[string]float64{}
		for f, field := range fields[i] {
			for _, term := range field {
				frequency[term] += fieldWeights[f] / (1 - lengthPenalty + lengthPenalty*float64(len(field))/meanLength[f])
			}
		}
		for term, f := range frequency {
			index.postings[term] = append(index.postings[term], posting{i, f / (f + saturation)})
		}
	}
	return index
}

// Rank returns the positions of the tools that share a word with the query, best first.
func (x *Index) Rank(query string) (ranked []int) {
	scores, asked := make([]float64, len(x.nameTerms)), map[string]bool{}
	for _, sense := range senses(query) {
		best := map[int]float64{} // a sense counts once, by whichever of its terms fits best
		for term, weight := range sense {
			asked[term] = true
			for _, p := range x.postings[term] {
				best[p.tool] = max(best[p.tool], p.score*weight)
			}
		}
		// Rarity is of all its terms together, or a rare synonym would outweigh the word itself.
		rarity := math.Log(1 + (float64(len(scores)-len(best))+0.5)/(float64(len(best))+0.5))
		for tool, score := range best {
			scores[tool] += score * rarity
		}
	}
	for tool, name := range x.nameTerms {
		if scores[tool] == 0 {
			continue
		}
		ranked = append(ranked, tool)
		for _, term := range name {
			if asked[term] {
				scores[tool] *= math.Pow(1+nameCoverageWeight, 1/float64(len(name)))
			}
		}
	}
	slices.SortStableFunc(ranked, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	return ranked
}

// Makes the theme's search work from disk, and find flags. It must load before the theme, whose only worker searches.
"use strict";

{
  const FLAG = /(?<![\w-])--?[a-z][a-z\d-]*/gi;
  const NON_BREAKING_HYPHEN = "\u2011";
  const EXACT_MATCH_BOOST = 100;

  // The search splits words at hyphens, and reads a leading one as "without". This hyphen looks the same, and does neither.
  const asOneWord = (flag) => flag.replaceAll("-", NON_BREAKING_HYPHEN);

  // The flags are repeated as they were written, so that a word such as "count" finds them too.
  function withWholeFlags(section) {
    const flags = new Set(`${section.title} ${section.text}`.match(FLAG));
    const repeated = [...flags].map((flag) => ` <code>${flag}</code>`).join("");
    return {
      ...section,
      title: section.title.replace(FLAG, asOneWord),
      text: section.text.replace(FLAG, asOneWord) + repeated,
    };
  }

  // A plain word also matches longer ones. The boosted copy doesn't, so --layer comes before --layers.
  const asQuery = (flag) => `${asOneWord(flag)}^${EXACT_MATCH_BOOST} ${asOneWord(flag)}`;

  window.Worker = class extends Worker {
    constructor() {
      super(URL.createObjectURL(new Blob([searchWorkerSource], { type: "text/javascript" })));
    }

    // A message holds either a query or the index.
    postMessage({ type, data }) {
      if (typeof data === "string") {
        super.postMessage({ type, data: data.replace(FLAG, asQuery) });
      } else {
        super.postMessage({ type, data: { ...data, docs: data.docs.map(withWholeFlags) } });
      }
    }
  };
}

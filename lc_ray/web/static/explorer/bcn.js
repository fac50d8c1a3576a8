// What the views of a BCN share.

// The state may name a layer that only the run has.
function bcnLayer({ bcn }, state) {
  return bcn.layers.find(({ layer }) => layer === state.layer) ?? bcn.layers.at(-1);
}

function bcnQuestion(run, state) {
  return { layer: bcnLayer(run, state).layer, suggestions: Boolean(state.suggestions) };
}

function bcnControls(run, change, ...own) {
  const layers = layerControl(run.bcn, change);
  return present([
    { element: layers.element, show: (state) => layers.show(bcnLayer(run, state)) },
    own,
    !run.bcn.isFromPack && switchControl("suggestions", "Model-labelled too", change),
  ]);
}

function noBcnView() {
  const element = html("section", {}, invitationView(withCode(
    "A BCN is a large corpus in which each word has been given its concept and labels. To make one from this run, run " +
    "`lc-ray bcn train RUN` and then `lc-ray bcn build RUN CORPUS -o bcn`. Then `lc-ray serve bcn` opens it here.")));
  return { element, show() {} };
}

function piecesView(pieces) {
  return pieces.map(([text, isMarked]) => (isMarked ? html("mark", {}, text) : text));
}

const ZOOM = [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d"]];
const REACH = 12;
const touch = matchMedia("(pointer: coarse)").matches;

// Plotly favours small dots, and so names a neighbour when a large one is pointed at.
function pointAt(plot, event) {
  const { xaxis, yaxis } = plot._fullLayout;
  const { left, top } = plot.querySelector(".nsewdrag").getBoundingClientRect();
  let [least, nearest] = [1 + REACH, null];
  plot._fullData.forEach(({ x, y, marker, visible }, curveNumber) => {
    if (visible !== true) return;
    x.forEach((_, pointNumber) => {
      const radius = (marker.size[pointNumber] ?? marker.size) / 2;
      const away = Math.hypot(
        left + xaxis.c2p(x[pointNumber]) - event.clientX,
        top + yaxis.c2p(y[pointNumber]) - event.clientY,
      );
      const score = away < radius ? away / radius : 1 + away - radius;
      if (score < least) [least, nearest] = [score, { curveNumber, pointNumber }];
    });
  });
  if (nearest) Plotly.Fx.hover(plot, [nearest]);
  else Plotly.Fx.unhover(plot);
  return false;
}

for (const [name, variants] of Object.entries(charts)) {
  const figure = document.getElementById(name);
  const select = figure.querySelector("select");
  const draw = async () => {
    const { data, layout } = structuredClone(variants[select?.selectedIndex ?? 0][1]);
    const plot = figure.querySelector(".plot");
    const zooms = layout.dragmode === "zoom";
    plot.style.height = `${layout.height}px`;
    // The buttons get a strip of their own. On a phone, drags scroll the page until one is pressed.
    plot.classList.toggle("zooms", zooms);
    if (touch) layout.dragmode = false;
    await Plotly.newPlot(plot, data, layout, {
      responsive: true,
      displayModeBar: zooms,
      modeBarButtons: ZOOM,
      displaylogo: false,
    });
    if (zooms) plot.on("plotly_beforehover", (event) => pointAt(plot, event));
  };
  select?.addEventListener("change", draw);
  draw();
}

document.getElementById("copy").addEventListener("click", async ({ target: button }) => {
  const python = document.getElementById("python");
  try {
    await navigator.clipboard.writeText(python.textContent);
    button.textContent = "Copied";
  } catch {
    // A page served over plain HTTP, or framed, has no clipboard.
    getSelection().selectAllChildren(python);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
});

// A node is [parent's position, label, title, ...figures], the largest first.
const MOST_MATCHES = 50;
const tree = document.getElementById("tree");
const children = nodes.map(() => []);
nodes.forEach(([parent], node) => children[parent]?.push(node));

// Children are built on opening, so the page stays small. A search passes the nodes to show,
// each with the place of the best match at or below it.
function branch(node, depth, shown) {
  const [, label, title, ...figures] = nodes[node];
  const row = document.createElement(children[node].length ? "summary" : "div");
  row.className = shown && closeness(node, shown.query) === 0 ? "node exact" : "node";
  row.style.setProperty("--depth", depth);
  for (const text of ["", ...figures]) {
    row.appendChild(document.createElement("span")).textContent = text;
  }
  row.firstChild.appendChild(document.createElement("b")).textContent = label;
  row.firstChild.append(` ${title}`);
  if (!children[node].length) return row;

  const details = document.createElement("details");
  details.append(row);
  const found = children[node].filter((child) => shown?.has(child));
  found.sort((a, b) => shown.get(a) - shown.get(b));
  const fill = () => {
    if (details.childElementCount > 1) return;
    for (const child of found.length ? found : children[node]) {
      details.append(branch(child, depth + 1, shown));
    }
  };
  details.addEventListener("toggle", fill);
  details.open = depth === 0 || found.length > 0;
  if (details.open) fill();
  return details;
}

// 0 for the code itself, 1 for its title, 2 for a code that starts so, 3 for any other match.
function closeness(node, query) {
  const [label, title] = nodes[node].slice(1, 3).map((text) => text.toLowerCase());
  return [label === query, title === query, label.startsWith(query), true].indexOf(true);
}

function browse(query) {
  tree.scrollTop = 0;
  if (!query) return tree.replaceChildren(branch(0, 0));
  const matches = [...nodes.keys()].filter((node) =>
    `${nodes[node][1]} ${nodes[node][2]}`.toLowerCase().includes(query),
  );
  matches.sort((a, b) => closeness(a, query) - closeness(b, query));
  const shown = Object.assign(new Map(), { query });
  matches.slice(0, MOST_MATCHES).forEach((node, place) => {
    for (; node >= 0 && !shown.has(node); node = nodes[node][0]) shown.set(node, place);
  });
  tree.replaceChildren(matches.length ? branch(0, 0, shown) : "No code or title here matches.");
  if (matches.length > MOST_MATCHES) {
    tree.append(`Showing the ${MOST_MATCHES} best of ${matches.length} matches.`);
  }
}

document.getElementById("search").addEventListener("input", (event) => {
  browse(event.target.value.trim().toLowerCase());
});
browse("");

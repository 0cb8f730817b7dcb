for (const [name, variants] of Object.entries(charts)) {
  const figure = document.getElementById(name);
  const select = figure.querySelector("select");
  const draw = () => {
    const { data, layout } = variants[select?.selectedIndex ?? 0][1];
    const plot = figure.querySelector(".plot");
    plot.style.height = `${layout.height}px`;
    Plotly.newPlot(plot, data, layout, { responsive: true, displayModeBar: false });
  };
  select?.addEventListener("change", draw);
  draw();
}

// A node is [parent's position, label, title, ...figures], the largest first.
const MOST_MATCHES = 50;
const tree = document.getElementById("tree");
const children = nodes.map(() => []);
nodes.forEach(([parent], node) => children[parent]?.push(node));

// Children are built on opening, so the page stays small. A search passes the nodes to show.
function branch(node, depth, shown) {
  const [, label, title, ...figures] = nodes[node];
  const row = document.createElement(children[node].length ? "summary" : "div");
  row.className = "node";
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

function browse(query) {
  if (!query) return tree.replaceChildren(branch(0, 0));
  const matches = [...nodes.keys()].filter((node) =>
    `${nodes[node][1]} ${nodes[node][2]}`.toLowerCase().includes(query),
  );
  const shown = new Set();
  for (let node of matches.slice(0, MOST_MATCHES)) {
    for (; node >= 0; node = nodes[node][0]) shown.add(node);
  }
  tree.replaceChildren(matches.length ? branch(0, 0, shown) : "No code or title here matches.");
  if (matches.length > MOST_MATCHES) {
    tree.append(`Showing the ${MOST_MATCHES} largest of ${matches.length} matches.`);
  }
}

document.getElementById("search").addEventListener("input", (event) => {
  browse(event.target.value.trim().toLowerCase());
});
browse("");

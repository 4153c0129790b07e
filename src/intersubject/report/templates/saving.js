// Taking things off the page: files, the clipboard and paper.
const PRINT_DPI = 600;

function download(address, within, extension) {
  const heading = within.querySelector("h3, summary") ?? within.closest("section").firstElementChild;
  const stem = heading.textContent.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "");
  Object.assign(document.createElement("a"), { href: address, download: `${stem}.${extension}` }).click();
}

async function copy(text, button) {
  button.textContent = await navigator.clipboard.writeText(text).then(() => "Copied", () => "Not allowed");
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

async function saveFigure(figure, format) {
  const svg = figure.querySelector("svg");
  const address = svg
    ? `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`
    : figure.querySelector("img").src;
  if (format === "svg") return download(address, figure, format);
  const image = Object.assign(new Image(), { src: address });
  await image.decode();
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [image.width, image.height].map((pixels) => (pixels * PRINT_DPI) / 96);
  const context = canvas.getContext("2d");
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((blob) => download(URL.createObjectURL(blob), figure, format));
}

addEventListener("click", ({ target }) => {
  if (target.matches("[data-save]")) saveFigure(target.closest("figure"), target.dataset.save);
  if (target.matches("[data-copy]")) copy(target.previousElementSibling.textContent, target);
});

addEventListener("beforeprint", () => {
  // A glossary that repeats an earlier one stays closed, and so takes no paper.
  const isFirst = (details, place, all) => all.findIndex((other) => other.textContent === details.textContent) === place;
  const closed = [...document.querySelectorAll("details:not([open])")].filter(isFirst);
  closed.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});

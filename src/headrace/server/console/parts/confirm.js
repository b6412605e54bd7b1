// Asking before something that destroys records.

import { h } from "../dom.js";
import { button } from "./basics.js";

/** Whether the user chose `verb`. The focus starts on the harmless answer. */
export function confirmed(question, consequence, verb) {
  const dialog = h(
    "dialog",
    { "aria-labelledby": "question", "aria-describedby": "consequence" },
    h("h2", { id: "question" }, question),
    h("p", { id: "consequence" }, consequence),
    h(
      "div.actions",
      button("Cancel", () => dialog.close()),
      button(verb, () => dialog.close("yes"), { class: "button danger" }),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

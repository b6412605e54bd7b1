import { signIn } from "../api.js";
import { h, show } from "../dom.js";
import { go } from "../links.js";
import { field, form, heading, notice } from "../parts/basics.js";
import { sentence } from "../words.js";

export function signInPage(why) {
  const message = h("div", { role: "alert" }, why && notice("warn", why));
  const token = h("input", {
    id: "token",
    name: "token",
    type: "password",
    required: "",
    autocomplete: "off",
    "data-focus": "",
  });

  function refused(error) {
    const wrong = [401, 403].includes(error.status);
    show(
      message,
      notice("bad", wrong ? "That is not this server's admin token." : sentence(error.message)),
    );
    token.select();
  }

  const submit = (values) =>
    signIn(values.token.trim()).then(() => go(location.hash || "#/"), refused);
  const code = (text) => h("code", text);
  const body = form(
    "card.sign-in",
    submit,
    heading("Sign in"),
    h(
      "p.muted",
      "Open the login link that ",
      code("headrace serve"),
      " printed, or paste the admin token.",
    ),
    message,
    field("Admin token", token),
    h("button.button.primary", "Sign in"),
    h(
      "p.muted.small",
      "It is in ",
      code(".headrace/token"),
      ", unless ",
      code("HEADRACE_TOKEN"),
      " sets it.",
    ),
  );
  return { title: "Sign in", body };
}
